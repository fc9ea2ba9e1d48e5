/** What every page does. */

import "./copy.js";
import "./keys.js";
import "./pictures.js";
import "./preferences.js";
import "./projects.js";
import "./signed-in.js";
import "./times.js";
