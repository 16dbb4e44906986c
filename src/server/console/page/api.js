// Calls to the daemon. The session is kept in localStorage, which unlike a cookie belongs to this port alone.

import { Failure } from "./failure.js";

const TOKEN = "restante-session";
const ID = "restante-session-id";
/** Longer than the daemon waits for a provider within one call. */
const TIMEOUT_MS = 20_000;

/** Fires "ended", with the reason as its detail, when the daemon does not know this browser. */
export const session = new EventTarget();

async function request(method, path, { body, signal, secret = localStorage.getItem(TOKEN) } = {}) {
  const headers = { authorization: `Bearer ${secret}`, "content-type": "application/json" };
  const options = { method, headers, signal, body: JSON.stringify(body) };
  const response = await fetch(`/console/api/${path}`, options).catch(unreachable);
  if (response.ok) return response;
  if (response.status === 403) throw new Failure({ code: "wrong_host" });
  // An error that is not the daemon's JSON comes from a proxy that cannot reach the daemon.
  const error = await response.json().catch(unreachable);
  if (!error.code) unreachable();
  if (error.code === "signed_out" && secret === localStorage.getItem(TOKEN)) end(error.message);
  throw new Failure(error);
}

function unreachable() {
  throw new Failure({ code: "unreachable" });
}

function end(reason) {
  localStorage.removeItem(TOKEN);
  session.dispatchEvent(new CustomEvent("ended", { detail: reason }));
}

export const isSignedIn = () => localStorage.getItem(TOKEN) !== null;
export const sessionId = () => localStorage.getItem(ID);

/** Trades a link's key for a session. The browser's earlier session is revoked, so that each browser is listed once. */
export async function signIn(key) {
  const earlier = localStorage.getItem(TOKEN);
  const started = await (await request("POST", "session", { secret: key })).json();
  localStorage.setItem(TOKEN, started.session);
  localStorage.setItem(ID, started.id);
  if (earlier) await request("DELETE", "session", { secret: earlier }).catch(() => {});
}

export async function signOut() {
  // The browser forgets its token even if the daemon cannot be told.
  await request("DELETE", "session", { signal: AbortSignal.timeout(TIMEOUT_MS) }).catch(() => {});
  end("you are signed out");
}

export async function call(tool, input = {}, account = undefined) {
  const body = { tool, arguments: input, account };
  const response = await request("POST", "call", { body, signal: AbortSignal.timeout(TIMEOUT_MS) });
  return response.json().catch(unreachable);
}

/** Reads mail without marking it read, which would hide it from the agent. */
export const peek = (tool, input) => call(tool, { ...input, peek: true });

export async function attachment(input) {
  return (await request("POST", "attachment", { body: input })).blob().catch(unreachable);
}

export async function changes(signal) {
  return (await request("GET", "changes", { signal })).body.pipeThrough(new TextDecoderStream()).getReader();
}
