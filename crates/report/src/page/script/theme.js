// Switches between the light and the dark theme, and remembers the choice.

import { address } from "./address.js";
import { button } from "./dom.js";

const THEME_KEY = "shaderprof-theme";

/** A browser may deny storage, above all to a file. The address then holds the theme. */
function savedTheme() {
  try {
    return address.get("theme") ?? localStorage.getItem(THEME_KEY);
  } catch {
    return undefined;
  }
}

function switchTheme() {
  const root = document.documentElement;
  const theme = getComputedStyle(root).colorScheme === "dark" ? "light" : "dark";
  root.dataset.theme = theme;
  document.dispatchEvent(new Event("themechange"));
  try {
    localStorage.setItem(THEME_KEY, theme);
    address.record({ theme: undefined });
  } catch {
    address.record({ theme });
  }
}

/** Applies the theme that was chosen before, and gives the button that changes it. */
export function themeButton() {
  const theme = savedTheme();
  if (theme) document.documentElement.dataset.theme = theme;
  return button("Light or dark", switchTheme);
}
