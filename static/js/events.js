// The live connection. It reconnects for as long as the page is open.

const RECONNECT_MS = 1000;

/**
 * @param {(event: {type: string, revision?: number, author?: string, trace_id?: number}) => void} onEvent
 * @param {(online: boolean) => void} onConnection
 */
export function listen(onEvent, onConnection) {
  const socket = new WebSocket(new URL("api/events", location.href).href.replace(/^http/, "ws"));
  socket.onopen = () => onConnection(true);
  socket.onmessage = (message) => onEvent(JSON.parse(message.data));
  socket.onclose = () => {
    onConnection(false);
    setTimeout(() => listen(onEvent, onConnection), RECONNECT_MS);
  };
}

/**
 * Does some work at once and then, if it was asked for again meanwhile, once more after a pause.
 * @param {number} pauseMs
 * @param {() => Promise<unknown>} work
 */
export function coalesced(pauseMs, work) {
  let [isBusy, isWanted] = [false, false];
  const run = async () => {
    isWanted = isBusy;
    if (isBusy) return;
    isBusy = true;
    try {
      await work();
    } finally {
      setTimeout(() => ((isBusy = false), isWanted && run()), pauseMs);
    }
  };
  return run;
}
