// The daemon's HTTP API. URLs are relative, so that the console works under a proxy's sub-path.

import { replaceToken, token } from "./token.js";

async function call(path, options) {
  const sent = token;
  const headers = { ...options.headers, ...(sent && { Authorization: `Bearer ${sent}` }) };
  const response = await fetch(`api/${path}`, { ...options, headers }).catch(() => null);
  const reply = await response?.json().catch(() => null);
  options.signal?.throwIfAborted();
  if (!response) throw new Error("The device cannot be reached.");
  if (response.status === 401) {
    await replaceToken(sent);
    return call(path, options);
  }
  if (response.ok && reply) return reply;
  const { code, message = `The device's reply cannot be read (HTTP ${response.status}).` } = reply?.error ?? {};
  throw Object.assign(new Error(message), { code });
}

export const get = (path) => call(path, {});

/** What the health check finds wrong. Its 503 is an answer, not a failure. */
export const problems = () => fetch("healthz").then((response) => response.json()).then((reply) => reply.problems, () => []);

/** With no `fields` the body is empty, which is how a watch or a hold is removed. */
export const post = (path, fields, signal) =>
  call(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(fields), signal });

/** A link names the daemon's idea of its host, which may not be the one that this browser uses. */
export const media = (link) => link?.slice(link.lastIndexOf("/media/") + 1);
