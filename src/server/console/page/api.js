// Calls to the daemon. The session is kept in sessionStorage, which unlike a cookie belongs to this port and tab alone.

const SESSION = "restante-session";

/** Fires "ended", with the reason as its detail, when the daemon does not know this tab. */
export const session = new EventTarget();

/** An error in the catalog's shape. */
export class Failure extends Error {
  constructor({ code, message, remedy }) {
    super(message);
    Object.assign(this, { code, remedy });
  }
}

async function request(method, path, { body, signal, secret = sessionStorage.getItem(SESSION) } = {}) {
  const headers = { authorization: `Bearer ${secret}`, "content-type": "application/json" };
  const response = await fetch(`/console/api/${path}`, { method, headers, signal, body: JSON.stringify(body) }).catch(
    () => {
      throw new Failure({ code: "unreachable", message: "the daemon cannot be reached" });
    },
  );
  if (response.ok) return response;
  const failure = new Failure(await response.json().catch(() => ({ message: `the daemon said ${response.status}` })));
  if (failure.code === "signed_out") end(failure.message);
  throw failure;
}

function end(reason) {
  sessionStorage.removeItem(SESSION);
  session.dispatchEvent(new CustomEvent("ended", { detail: reason }));
}

export const isSignedIn = () => sessionStorage.getItem(SESSION) !== null;

export async function signIn(key) {
  const response = await request("POST", "session", { secret: key });
  sessionStorage.setItem(SESSION, (await response.json()).session);
}

export async function signOut() {
  // The tab forgets its session even if the daemon cannot be told.
  await request("DELETE", "session").catch(() => {});
  end("you are signed out");
}

export async function call(tool, input = {}, account = undefined) {
  return (await request("POST", "call", { body: { tool, arguments: input, account } })).json();
}

/** Reads mail without marking it read, which would hide it from the agent. */
export const peek = (tool, input) => call(tool, { ...input, peek: true });

export async function attachment(input) {
  return (await request("POST", "attachment", { body: input })).blob();
}

export async function changes(signal) {
  return (await request("GET", "changes", { signal })).body.getReader();
}
