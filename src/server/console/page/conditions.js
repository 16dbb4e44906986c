// Names the daemon's health conditions in the owner's words.

import { words } from "./format.js";

const TITLES = {
  config_invalid: "The config has an error",
  no_account: "No mail account is set up",
  key_unavailable: "The account's key cannot be read",
  key_rejected: "The provider refuses the key",
  provider_unreachable: "The provider cannot be reached",
  socket_replaced: "New mail arrives with a delay",
  socket_down: "New mail arrives with a delay",
  sync_failing: "Some mail cannot be fetched",
  sending_blocked: "Mail cannot be sent",
  endpoint_down: "The agent cannot be reached",
  endpoint_failing: "The agent fails to answer",
  endpoint_hanging: "The agent seems stuck",
  route_paused: "Mail waits on a paused route",
  route_unusable: "A route is set up wrongly",
  over_max_size: "The mirror is over its size limit",
  storage_failing: "Mail cannot be saved",
  storage_damaged: "The database is damaged",
};

export const conditionTitle = ({ code }) => TITLES[code] ?? words(code);
