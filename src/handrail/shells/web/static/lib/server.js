// Talking to handrail.
import { tr } from "./language.js";
import { useEffect, useState } from "./ui.js";

const RETRY_MILLISECONDS = 1000;

export const UNREACHABLE = tr("handrail cannot be reached. If it was restarted, open the address that it printed.");

/** Something could not be done. The message is for the user. */
export class Refusal extends Error {}

async function request(path, options) {
  const response = await fetch(path, options).catch(() => null);
  if (!response || response.status === 403) throw new Refusal(UNREACHABLE);
  if (!response.ok) throw new Refusal(await response.text());
  return response.json();
}

export const get = (path) => request(path);
export const post = (path, body = {}) => request(path, { method: "POST", body: JSON.stringify(body) });

/** What is at `path`, fetched again when `revision` changes. Until that arrives, the last answer stays. */
export function useFetched(path, revision) {
  const [answer, setAnswer] = useState({});
  useEffect(() => {
    if (!path) return;
    let isWanted = true;

    async function ask() {
      const next = await get(path).then(
        (data) => ({ path, data }),
        (error) => ({ path, error: error.message }),
      );
      if (!isWanted) return;
      if (next.error === UNREACHABLE) setTimeout(() => isWanted && ask(), RETRY_MILLISECONDS);
      else setAnswer(next);
    }

    ask();
    return () => (isWanted = false);
  }, [path, revision]);
  return answer.path === path ? answer : {};
}

/** A conversation as the server's frames describe it, with the list and the jobs of all conversations. */
export function useLive(id) {
  const [live, setLive] = useState({ conversations: [], jobs: [] });
  useEffect(() => {
    if (!id) return;
    let socket, retry;

    function connect() {
      const address = new URL(`conversations/${encodeURIComponent(id)}/frames`, location.href);
      socket = new WebSocket(address.href.replace(/^http/, "ws"));
      socket.onmessage = (event) => {
        const frame = JSON.parse(event.data);
        if (frame.gone) socket.onclose = null;
        setLive((last) => withFrame(last, id, frame));
      };
      socket.onclose = () => {
        setLive((last) => ({ ...last, isOffline: true }));
        retry = setTimeout(connect, RETRY_MILLISECONDS);
      };
    }

    connect();
    return () => {
      clearTimeout(retry);
      socket.onmessage = socket.onclose = null;
      socket.close();
    };
  }, [id]);
  return live.id === id ? live : { conversations: live.conversations, jobs: live.jobs, isOffline: live.isOffline };
}

function withFrame(last, id, { reset, items: changed, signals = [], gone, ...views }) {
  let items = last.id === id ? last.items : [];
  if (reset) items = items.slice(0, reset.count); // the earlier ones stay in sight until they come anew
  if (changed) {
    items = items.slice(); // with holes for those that have not come yet
    for (const [index, item] of changed) items[index] = item;
  }
  const unread = last.id === id ? last.signals.filter((signal) => !signal.isRead) : [];
  return { ...last, ...views, id, items, gone, signals: [...unread, ...signals], isOffline: false };
}
