/** The empty console turns into the list when a run arrives. */

import { all } from "./dom.js";
import { poll } from "./fetching.js";

poll(1000, async () => {
  const response = await fetch(all("#waiting")[0].dataset.source ?? "");
  if ((await response.json()).runs.length) location.reload();
});
