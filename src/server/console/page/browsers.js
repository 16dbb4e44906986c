// The browsers that are signed in, and signing them out.

import { action, confirmed, toast } from "./actions.js";
import { call, sessionId, signOut } from "./api.js";
import { el } from "./dom.js";
import { counted, fullTime, sentence, shortTime } from "./format.js";
import { badge } from "./parts.js";
import * as unsent from "./unsent.js";

export const browsers = (sessions) => el("section.card.allowed", el("ul", sessions.map(browser)));

function browser({ id, name, signed_in_at, last_used_at }) {
  const isThis = id === sessionId();
  const times = `Signed in ${fullTime(signed_in_at)}, last used ${shortTime(last_used_at)}`;
  const revoke = async () => {
    if (!(await confirmed(`Sign out ${name}?`, "Sign it out", el("p", `${times}.`)))) return;
    toast("good", sentence((await call("revoke_console_session", { id })).done));
  };
  return el(
    "li",
    el("div", name, " ", isThis && badge("info", "This browser"), el("small", times)),
    action("button.quiet", { "data-guard": `revoke ${id}` }, isThis ? "Sign out" : "Revoke", isThis ? leave : revoke),
  );
}

/** Signs this browser out, and removes its unsent texts. */
export async function leave() {
  const texts = unsent.keys();
  const loss = texts.length > 0 && el("p", `This discards ${counted(texts.length, "text")} that you have not sent.`);
  if (!(await confirmed("Sign out?", "Sign me out", el("p", "You will need a new link to come back."), loss))) return;
  texts.forEach(unsent.drop);
  await signOut();
}
