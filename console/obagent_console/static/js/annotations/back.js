/** Back to the instance that was rated last. */

import { on } from "../dom.js";

on("click", "[data-move=back]", () => history.back());
