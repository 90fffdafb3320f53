import { toParams } from './place.js';

export class HubError extends Error {
	/** @param {string} message @param {number} status 0 when there was no reply */
	constructor(message, status) {
		super(message);
		this.status = status;
	}
}

/** @param {string} path @param {Query} query */
export function apiUrl(path, query = {}) {
	return `api/${path}?${toParams(query)}`.replace(/\?$/, '');
}

/** @param {string} url @param {RequestInit} options @returns {Promise<any>} */
async function call(url, options) {
	const reply = await fetch(url, options).catch(() => {
		options.signal?.throwIfAborted();
		throw new HubError('the hub cannot be reached', 0);
	});

	if (reply.ok) return reply.json();

	const { message } = await reply.json().catch(() => ({}));

	throw new HubError(message ?? `the hub answered ${reply.status}`, reply.status);
}

/** @param {{signal: AbortSignal}} view @param {string} path @param {Query} query */
export function get({ signal }, path, query = {}) {
	return call(apiUrl(path, query), { signal });
}

/**
 * The header shows the hub that this page made the call, since no other site can add it.
 * @param {string} method @param {string} path @param {object} [body] @param {Record<string, string>} headers
 */
export function send(method, path, body, headers = {}) {
	return call(apiUrl(path), { method, body: JSON.stringify(body), headers: { 'x-witness-page': '1', ...headers } });
}

/** Undefined where the hub has no such thing. @param {unknown} error */
export function unlessMissing(error) {
	if (!(error instanceof HubError && error.status === 404)) throw error;
}

/** @param {View} view */
export function mayChange({ me }) {
	return me.kind !== 'read';
}
