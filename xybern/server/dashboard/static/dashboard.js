// Conveniences only. Every page and form works without this.

import { dress } from "./dress.js";
import { equipEditor } from "./editor.js";
import { listenForKeys, showChoice } from "./keys.js";
import { keepLive } from "./live.js";
import { equipTicks } from "./ticks.js";

keepLive(() => {
  dress();
  showChoice();
});
dress();
listenForKeys();
equipEditor();
equipTicks();
document.documentElement.classList.add("scripted");
