// The daemon's HTTP API. URLs are relative, so that the console works under a proxy's sub-path.

import { untilSilent } from "./connection.js";
import { refusal } from "./errors.js";
import { replaceToken, token } from "./token.js";

const LIST_PATIENCE_MS = 30000;
/** What a proxy says in the daemon's place. */
const AWAY = [502, 503, 504];

const silence = (message = "The device did not answer.") => Object.assign(new Error(message), { code: "silent" });

async function call(url, options) {
  const { signal, patience, body, read = (response) => response.json() } = options;
  const sent = token;
  const headers = { ...(options.method && { "Content-Type": "application/json" }), ...(sent && { Authorization: `Bearer ${sent}` }) };
  const ends = AbortSignal.any([untilSilent(), signal, patience && AbortSignal.timeout(patience)].filter(Boolean));
  const response = await fetch(url, { method: options.method, body, headers, signal: ends }).catch(() => null);
  const reply = await (response?.ok ? read(response) : response?.json())?.catch(() => null);
  signal?.throwIfAborted();
  if (response?.status === 401) {
    await replaceToken(sent);
    return call(url, options);
  }
  if (response?.ok && reply) return reply;
  if (reply?.error) throw refusal(reply.error);
  if (!response || ends.aborted || AWAY.includes(response.status)) throw silence();
  throw new Error(`The device's reply cannot be read (HTTP ${response.status}).`);
}

export const get = (path, patience = LIST_PATIENCE_MS) => call(`api/${path}`, { patience });

/** Like `get`, with a request's fields. */
export const list = (path, fields) => call(`api/${path}`, { method: "POST", body: JSON.stringify(fields), patience: LIST_PATIENCE_MS });

export const post = (path, fields, signal) => call(`api/${path}`, { method: "POST", body: JSON.stringify(fields), signal });

/**
 * A request that changes something, which a device that hangs may still carry out. With no `fields` the body is empty,
 * which is how a watch or a hold is removed.
 */
export const change = (path, fields) => post(path, fields).catch((error) => {
  throw error.code === "silent" ? silence("The device did not answer, so this may or may not have been done.") : error;
});

/** A link names the daemon's idea of its host, which may not be the one that this browser uses. */
export const media = (link) => link?.slice(link.lastIndexOf("/media/") + 1);

/** What a link leads to. Unlike a video or a download, it says why it fails. */
export const fetchMedia = (link, signal) => call(media(link), { signal, read: (response) => response.blob() });

/** Fails as `fetchMedia` would, without fetching all of it. */
export const checkMedia = (link, signal) => call(media(link), { signal, read: (response) => response.body.cancel().then(() => true) });

/** A reply that is not JSON, to be read as it comes. */
export const open = (path, signal) => call(`api/${path}`, { signal, read: async (response) => response });
