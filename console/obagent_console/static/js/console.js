/** What every page does. */

import "./copy.js";
import "./keys.js";
import "./pictures.js";
import "./preferences.js";
import "./times.js";
