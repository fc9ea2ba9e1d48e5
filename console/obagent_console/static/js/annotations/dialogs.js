/** Adds, edits and deletes annotations on a run's page, and asks a model about a call. */

import { showCopyable } from "../copy.js";
import { all, on, toast } from "../dom.js";
import { bindKey } from "../keys.js";
import { field, request, root, send, showProblem } from "../requests.js";
import { redraw } from "../run/redraw.js";
import { goTo, selectedBox } from "../run/selection.js";
import { stored } from "../storage.js";
import "./rating.js";

const runId = all("#annotating")[0].dataset.run ?? "";
const FIELDS = ["name", "score", "text", "source", "author"];

/** @type {WeakMap<HTMLElement, () => Promise<boolean>>} */
const submissions = new WeakMap();

/**
 * @param {string} id
 * @param {HTMLElement} button The one on a box that asked for it.
 * @param {(form: HTMLFormElement, boxId: string) => Promise<boolean>} submit
 */
function openDialog(id, button, submit) {
  const dialog = /** @type {HTMLDialogElement} */ (document.getElementById(id));
  const form = /** @type {HTMLFormElement} */ (all(".annotation-form", dialog)[0]);
  // While a model is being asked, the dialog stays with that call.
  if (!form.matches("[aria-busy=true]")) {
    const box = /** @type {HTMLElement} */ (button.closest("[data-box]"));
    form.reset();
    showProblem(form, "");
    for (const target of all("[data-target]", form)) {
      target.textContent = all(".box-title", box)[0].textContent;
    }
    submissions.set(form, () => submit(form, box.dataset.box ?? ""));
  }
  dialog.showModal();
  return form;
}

/**
 * The form's values, or null after showing what it lacks.
 * @param {HTMLFormElement} form
 */
function readForm(form) {
  const values = Object.fromEntries(FIELDS.map((name) => [name, field(form, name).value.trim()]));
  const isEmpty = !values.score && !values.text;
  if (isEmpty || (values.score && !values.name)) {
    showProblem(form, (isEmpty ? form.dataset.empty : form.dataset.unnamed) ?? "");
    field(form, isEmpty ? "score" : "name").focus();
    return null;
  }
  return { ...values, score: values.score ? Number(values.score) : null };
}

/** @param {HTMLElement} button */
function pathOf(button) {
  const id = button.parentElement?.dataset.annotation ?? "";
  return `runs/${runId}/annotations/${encodeURIComponent(id)}?wait=false`;
}

on("click", "[data-action=annotate]", (button) => {
  // Saving the same once more, after the warning, replaces the earlier annotation.
  let warnedOf = "";
  const opened = openDialog("annotate", button, async (form, boxId) => {
    const values = readForm(form);
    if (!values) return false;
    stored("author", field(form, "author").value);
    const annotations = [{ run_id: runId, node_id: boxId, ...values }];
    const path = `annotations?wait=false&replace=${warnedOf === JSON.stringify(values)}`;
    const response = await request(form, "POST", path, { annotations });
    if (response?.status === 409) warnedOf = JSON.stringify(values);
    return response?.ok ?? false;
  });
  field(opened, "author").value = stored("author");
});

on("click", "[data-edit-annotation]", (button) => {
  const path = pathOf(button);
  const opened = openDialog("annotate", button, async (form) => {
    const values = readForm(form);
    return values !== null && send(form, "PATCH", path, values);
  });
  const before = JSON.parse(button.dataset.editAnnotation ?? "{}");
  for (const name of FIELDS) field(opened, name).value = before[name] ?? "";
});

on("click", "[data-delete-annotation]", (button) => {
  const path = pathOf(button);
  openDialog("unannotate", button, (form) => send(form, "DELETE", path));
});

on("click", "[data-action=explain]", (button) => {
  const opened = openDialog("explain", button, (form, boxId) => {
    const question = field(form, "question").value;
    return send(form, "POST", `runs/${runId}/calls/${boxId}/explain`, { question });
  });
  const boxId = button.closest("[data-box]")?.getAttribute("data-box");
  const server = new URL(root, location.href).href.replace(/\/$/, "");
  showCopyable(opened, `obagent explain ${runId} ${boxId} --url ${server}`);
});

on("submit", ".annotation-form", async (form, event) => {
  if (event.submitter?.matches("[formmethod=dialog]")) return;
  event.preventDefault();
  if (form.matches("[aria-busy=true]")) return;
  const dialog = /** @type {HTMLDialogElement} */ (form.closest("dialog"));
  setBusy(form, true);
  const isStored = await submissions.get(form)?.();
  if (isStored) await redraw();
  setBusy(form, false);
  if (isStored) {
    dialog.close();
    toast(form.dataset.saved ?? "");
  } else if (!dialog.open) {
    // It was closed during the wait, and the reason must still be seen.
    dialog.showModal();
  }
});

/**
 * @param {HTMLElement} form
 * @param {boolean} isBusy
 */
function setBusy(form, isBusy) {
  form.setAttribute("aria-busy", String(isBusy));
  for (const button of all("[data-busy]", form)) {
    button.dataset.idle ??= button.textContent ?? "";
    button.textContent = (isBusy ? button.dataset.busy : button.dataset.idle) ?? "";
  }
}

on("keydown", ".annotation-form textarea", (area, event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    area.closest("form")?.requestSubmit();
  }
});

bindKey("n", () => {
  const ids = all("[data-annotated]")[0]?.dataset.annotated?.split(" ") ?? [];
  const here = ids.indexOf(selectedBox()?.dataset.box ?? "");
  if (ids.length) goTo(ids[(here + 1) % ids.length]);
});
