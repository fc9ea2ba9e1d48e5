/** Makes, tests and deletes monitors. */

import { showCopyable } from "./copy.js";
import { all, on } from "./dom.js";
import { field, request, send } from "./requests.js";

const FIELDS = ["project", "module_key", "environment", "by", "metric"];

on("click", "[data-add-rule]", () => {
  const template = /** @type {HTMLTemplateElement} */ (all("#rule")[0]);
  all("[data-rules]")[0].append(template.content.cloneNode(true));
});

on("click", ".rule [data-remove]", (button) => button.closest(".rule")?.remove());

on("change", ".rule [name=kind]", (select) => {
  const rule = /** @type {HTMLElement} */ (select.closest(".rule"));
  const unit = all(":checked", select)[0].dataset.unit;
  Object.assign(field(rule, "above"), { hidden: !unit, disabled: !unit, placeholder: unit });
  field(rule, "severity").hidden = field(rule, "kind").value !== "alert";
});

on("submit", "#monitor", async (form, event) => {
  event.preventDefault();
  const rules = all(".rule", form).map((rule) => ({
    ...values(rule, ["kind", "window", "severity"]),
    above: field(rule, "above").disabled ? null : field(rule, "above").valueAsNumber,
  }));
  const notify = field(form, "notify").value.split(/\s+/).filter(Boolean);
  const monitor = { ...values(form, FIELDS), rules, notify };
  const response = await request(form, "POST", "monitors", monitor);
  if (!response?.ok) return;
  if (!notify.some((address) => address.startsWith("http"))) return location.reload();
  const { secret } = await response.json();
  const [shown] = all("#secret");
  showCopyable(shown, secret);
  form.hidden = true;
  shown.hidden = false;
  form.closest("dialog")?.addEventListener("close", () => location.reload());
});

on("click", "[data-test], [data-delete]", async (button) => {
  const monitor = /** @type {HTMLElement} */ (button.closest("[data-monitor]"));
  const path = `monitors/${monitor.dataset.monitor}`;
  const question = button.dataset.delete;
  if (question && !confirm(question)) return;
  button.setAttribute("aria-busy", "true");
  if (await send(monitor, question ? "DELETE" : "POST", question ? path : `${path}/test`)) {
    location.reload();
  }
  button.removeAttribute("aria-busy");
});

/**
 * @param {HTMLElement} holder
 * @param {string[]} names
 */
function values(holder, names) {
  return Object.fromEntries(names.map((name) => [name, field(holder, name).value.trim()]));
}
