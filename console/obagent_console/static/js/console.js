/** What every page does. */

import "./copy.js";
import "./keys.js";
import "./preferences.js";
import "./times.js";
