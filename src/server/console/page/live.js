// Follows the daemon's changes for as long as the tab is in view, and notices when the daemon stops answering.

import { changes, isSignedIn } from "./api.js";

const RETRY_MS = 2000;
/** The daemon writes a line every 3 seconds. A frozen daemon keeps the connection open and writes nothing. */
const SILENCE_MS = 8000;
/** The page is refreshed at least this often, for times like "2 min ago". */
const REFRESH_MS = 30_000;

export async function follow({ onChange, onLost, onHidden }) {
  const refresh = oneAtATime(onChange);
  while (isSignedIn()) {
    const connection = new AbortController();
    // A browser allows six connections to a host, and hidden tabs must not use them up.
    document.addEventListener("visibilitychange", () => connection.abort("hidden"), { signal: connection.signal });
    // However the stream ends, the next step is to connect again.
    await listen(connection, refresh).catch(() => {});
    connection.abort();
    if (connection.signal.reason !== "hidden" && isSignedIn()) {
      onLost();
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
    if (document.hidden) {
      onHidden();
      await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    }
  }
}

async function listen(connection, refresh) {
  const unlessSilent = (waiting) => {
    const timer = setTimeout(() => connection.abort(), SILENCE_MS);
    return waiting.finally(() => clearTimeout(timer));
  };
  const stream = await unlessSilent(changes(connection.signal));
  let refreshedAt = 0;
  for (;;) {
    const { done, value } = await unlessSilent(stream.read());
    if (done) return;
    if (value === "alive\n" && Date.now() - refreshedAt < REFRESH_MS) continue;
    refreshedAt = Date.now();
    refresh();
  }
}

/** Calls that come while `work` runs lead to one more run after it. */
function oneAtATime(work) {
  let isRunning = false;
  let isDue = false;
  return async () => {
    isDue = true;
    if (isRunning) return;
    isRunning = true;
    while (isDue) {
      isDue = false;
      await work().catch(reportError);
    }
    isRunning = false;
  };
}
