/** Fetches the verdicts on recent changes, one at a time, since each is a whole comparison. */

import { all } from "./dom.js";
import { fill } from "./fetching.js";

for (const verdict of all(".change-verdict")) await fill(verdict, verdict.dataset.source);
