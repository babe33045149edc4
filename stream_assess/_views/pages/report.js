"use strict";

draw(decode(byId("view").textContent), "report");
