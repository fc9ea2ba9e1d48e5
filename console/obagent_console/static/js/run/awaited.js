/** The page of a run that is not there yet turns into the run's when it arrives. */

import { all } from "../dom.js";
import { poll } from "../fetching.js";

const address = all("meta[name=revision-url]")[0].getAttribute("content") ?? "";

poll(1000, async () => {
  if ((await fetch(address)).ok) location.reload();
});
