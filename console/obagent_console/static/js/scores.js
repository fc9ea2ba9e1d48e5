/** The dialog that defines a score. */

import { all, on } from "./dom.js";
import { field, send, showProblem } from "./requests.js";

const NUMBERS = ["minimum", "maximum"];

on("click", "[data-define]", (button) => {
  const [form] = all("#definition");
  const known = JSON.parse(button.dataset.define ?? "{}");
  for (const name of ["name", "project", ...NUMBERS]) field(form, name).value = known[name] ?? "";
  field(form, "direction").value = known.lower_is_better ? "lower" : "higher";
  field(form, "labels").value = (known.labels ?? [])
    .map((/** @type {[string, number]} */ pair) => pair.join("="))
    .join(", ");
  field(form, "remove").hidden = !known.exists;
  showProblem(form, "");
  form.closest("dialog")?.showModal();
});

on("submit", "#definition", async (form, event) => {
  event.preventDefault();
  const value = (/** @type {string} */ name) => field(form, name).value.trim();
  const named = { name: value("name"), project: value("project") };
  const definition = {
    ...named,
    ...Object.fromEntries(NUMBERS.map((name) => [name, value(name) ? Number(value(name)) : null])),
    labels: value("labels"),
    lower_is_better: value("direction") === "lower",
  };
  const isStored = await (event.submitter?.matches("[name=remove]")
    ? send(form, "DELETE", `scores?${new URLSearchParams(named)}`)
    : send(form, "PUT", "scores", definition));
  if (!isStored) return;
  // The definition now says which way is better.
  const address = new URL(location.href);
  address.searchParams.delete("lower_is_better");
  location.replace(address);
});
