/** Manages people, keys and retention. */

import { showCopyable } from "./copy.js";
import { all, on } from "./dom.js";
import { field, request, send, showProblem } from "./requests.js";

on("submit", "form[data-path]", async (form, event) => {
  event.preventDefault();
  const lines = field(form, "projects").value.split("\n");
  const named = lines.map((line) => line.trim()).filter(Boolean);
  const account = {
    name: field(form, "name").value,
    role: new FormData(/** @type {HTMLFormElement} */ (form)).get("role"),
    projects: field(form, "everywhere").checked ? null : named,
  };
  await finish(await request(form, form.dataset.method ?? "", form.dataset.path ?? "", account));
});

on("change", "[name=everywhere]", (box) =>
  showScope(/** @type {HTMLElement} */ (box.closest("form"))),
);

on("click", "[data-change]", (button) => {
  const [form] = all("#change form");
  const { name, role, projects } = JSON.parse(button.dataset.change ?? "");
  field(form, "name").value = name;
  all(`[name=role][value=${role}]`, form)[0].click();
  field(form, "projects").value = (projects ?? []).join("\n");
  field(form, "everywhere").checked = projects === null;
  showScope(form);
  showProblem(form, "");
  form.closest("dialog")?.showModal();
});

on("click", "[data-link]", async (button) => {
  await finish(await request(sectionOf(button), "POST", button.dataset.link ?? ""));
});

on("click", "[data-remove]", async (button) => {
  const { question, remove = "" } = button.dataset;
  if (question && !confirm(question)) return;
  if (await send(sectionOf(button), "DELETE", remove)) location.reload();
});

on("submit", "#retention-form", async (form, event) => {
  event.preventDefault();
  const retention = {
    project: field(form, "project").value,
    days: field(form, "days").valueAsNumber,
  };
  if (await send(form, "PUT", "retention", retention)) location.reload();
});

/** @param {HTMLElement} form */
function showScope(form) {
  field(form, "projects").disabled = field(form, "everywhere").checked;
}

/** @param {HTMLElement} button */
function sectionOf(button) {
  return /** @type {HTMLElement} */ (button.closest("section"));
}

/**
 * Shows the answer's key or link, if it has one, and then the page as it now is.
 * @param {Response | null} response
 */
async function finish(response) {
  if (!response?.ok) return;
  const answer = await response.json();
  const secret = answer.key ?? answer.link;
  if (!secret) return location.reload();
  const shown = /** @type {HTMLDialogElement} */ (all("#secret")[0]);
  for (const text of all("[data-for]", shown)) text.hidden = !answer[text.dataset.for ?? ""];
  showCopyable(shown, secret);
  /** @type {HTMLDialogElement | undefined} */ (all("dialog[open]")[0])?.close();
  shown.addEventListener("close", () => location.reload());
  shown.showModal();
}
