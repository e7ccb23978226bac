// Who is signed in, and what their role allows. The device checks each request itself, so this only spares refusals.
//
// An element with `data-role="operator"` or `"admin"` is hidden from lesser roles. On a page's tab, it closes the page.

import { get } from "./api.js";
import { byId, h, render } from "./dom.js";
import { signOut } from "./token.js";

const ROLES = ["viewer", "operator", "admin"];
const PATIENCE_MS = 6000;

let user = null;

export const may = (role = "viewer") => ROLES.indexOf(user?.role) >= ROLES.indexOf(role);

export async function refreshUser() {
  const latest = await get("me", PATIENCE_MS);
  // What the page holds was fetched with someone else's rights.
  if (user && (user.name !== latest.name || user.role !== latest.role)) return location.reload();
  user = latest;
  document.documentElement.dataset.may = ROLES.filter(may).join(" ");
  byId("user").hidden = !user.has_token;
  render(byId("user-name"), h("strong", user.name), ` ${user.role}`);
}

byId("sign-out").onclick = signOut;
