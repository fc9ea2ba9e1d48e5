/** The project selector of the top bar. See `web/projects.py`. */

import { all, on } from "./dom.js";
import { remember } from "./preferences.js";

on("toggle", "#projects:popover-open", async (menu) => {
  const [everything] = all("button", menu);
  const names = await fetch(`${document.documentElement.dataset.root}projects`)
    .then((response) => (response.ok ? response.json() : null))
    .catch(() => null);
  const buttons = (names ?? []).map((/** @type {string} */ name) =>
    Object.assign(document.createElement("button"), { value: name, textContent: name }),
  );
  menu.replaceChildren(everything, ...(names ? buttons : [menu.dataset.failed]));
  for (const button of [everything, ...buttons]) {
    button.ariaCurrent = button.value === menu.dataset.chosen ? "true" : null;
  }
  all("[aria-current]", menu)[0]?.focus();
});

on("click", "#projects button", (button) => {
  const project = button.getAttribute("value") ?? "";
  remember("project", encodeURIComponent(project));
  // A list keeps its filters, but for those that belong to a project or to a page of it.
  const address = new URL(all("#projects")[0].dataset.list ?? location.href, location.href);
  for (const name of ["project", "agent", "before", "after", "offset"]) {
    address.searchParams.delete(name);
  }
  if (project) address.searchParams.set("project", project);
  address.hash = "";
  location.assign(address);
});
