// All that a view shows is in its URL, after the `#`, so the page also works under a proxy's prefix.

/** What belongs to one graph, and means nothing in another. */
const GRAPH_STATE = { zoom: null, fn: null };

/** @param {Query} query @param {URLSearchParams} params */
export function toParams(query, params = new URLSearchParams()) {
	for (const [name, value] of Object.entries(query)) {
		params.delete(name);
		for (const item of [value ?? []].flat()) if (item !== '') params.append(name, String(item));
	}
	return params;
}

export function currentPlace() {
	const [, name = '', search = ''] = /^#\/([^?]*)\??(.*)$/.exec(location.hash) ?? [];

	return { name: name || 'deploys', params: new URLSearchParams(search) };
}

/** @param {string} name @param {Query} query @param {URLSearchParams} [start] */
export function placeOf(name, query = {}, start = undefined) {
	const search = String(toParams(query, start));

	return `#/${name}${search && '?'}${search}`;
}

/** This place with changes. Null removes a parameter. @param {Query} changes */
export function here(changes) {
	const { name, params } = currentPlace();

	return placeOf(name, changes, params);
}

/** The same, for a change of what is drawn. @param {Query} changes */
export function nearby(changes) {
	return here({ ...GRAPH_STATE, ...changes });
}

/** Shows a place, afresh if it is this one. @param {string} place */
export function go(place = location.hash) {
	if (place === location.hash) dispatchEvent(new HashChangeEvent('hashchange'));
	else location.hash = place;
}

/** Notes in the URL what is already on the screen. @param {Query} changes */
export function remember(changes) {
	history.replaceState(null, '', here(changes));
}

/** A whole URL that will show the same tomorrow. @param {View} view @param {Query} changes */
export function lastingUrl(view, changes = {}) {
	return new URL(here({ ...view.pinned, ...changes }), location.href).href;
}

export function hubUrl() {
	return new URL('.', location.href).href.replace(/\/$/, '');
}
