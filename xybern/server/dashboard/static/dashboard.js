// Conveniences only. Every page and form works without this.

import { dress } from "./dress.js";
import { equipEditor } from "./editor.js";
import { listenForKeys, showChoice } from "./keys.js";
import { keepLive } from "./live.js";

keepLive(() => {
  dress();
  showChoice();
});
dress();
listenForKeys();
equipEditor();
document.documentElement.classList.add("scripted");
