// Asks for the user's token, and keeps it until they sign out.

import { ask } from "./dialogs.js";
import { byId, tell } from "./dom.js";

// Devices behind one proxy share an origin, and so its storage.
const KEY = `momentd-token:${new URL(".", location).pathname}`;

let asking;

/** A browser may refuse storage, and the token then lasts as long as the page. */
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

export let token = withStorage((storage) => storage.getItem(KEY));

/** The address goes too, as it holds what was being searched for. */
export function signOut() {
  withStorage((storage) => storage.removeItem(KEY));
  history.replaceState(null, "", location.pathname);
  location.reload();
}

// Another tab has signed out, or in as someone else.
addEventListener("storage", ({ key, newValue }) => key === KEY && newValue !== token && (newValue ? location.reload() : signOut()));

async function prompt() {
  const dialog = byId("token-dialog");
  const form = dialog.querySelector("form");
  tell(form.querySelector(".outcome"), token ? "The device did not accept that token." : "", "failed");
  // Nothing works without it, so Escape only brings the question back.
  while ((await ask(dialog)) !== "given");
  token = form.elements.token.value.trim();
  form.reset();
  withStorage((storage) => storage.setItem(KEY, token));
}

/** Resolves once there is another token to try. Requests that were refused together share one prompt. */
export async function replaceToken(refused) {
  if (token === refused) await (asking ??= prompt().finally(() => (asking = null)));
}
