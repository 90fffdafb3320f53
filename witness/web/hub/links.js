// Links to other systems, from the patterns in Settings.

/**
 * Undefined without a pattern, or when the pattern needs a value that is not known.
 * @param {LinkPattern | undefined} link @param {Record<string, string>} values already escaped
 */
function expand(link, values) {
	let isWhole = true;
	const url = link?.pattern.replace(/\{(file|line|service|version|trace|span)\}/g, (_, name) => {
		isWhole &&= Boolean(values[name]);
		return values[name];
	});

	return isWhole ? url : undefined;
}

/** @param {View} view @param {string} kind @param {string} service */
function patternFor({ links }, kind, service) {
	return [service, ''].map(name => links.find(link => link.kind === kind && link.service === name)).find(Boolean);
}

/** @param {View} view @param {Subject} subject @param {{file: string, line: number}} source */
export function sourceUrl(view, { service, version }, { file, line }) {
	const link = patternFor(view, 'source', service),
		root = link?.root.replace(/\/*$/, '/') ?? '';
	const parts = file
		.slice(file.startsWith(root) ? root.length : 0)
		.split('/')
		.filter(part => !/^\.{0,2}$/.test(part));

	return expand(link, {
		file: parts.map(encodeURIComponent).join('/'),
		line: String(line || 1),
		service: encodeURIComponent(service),
		version: encodeURIComponent(version),
	});
}

/** @param {View} view @param {string} service @param {{trace?: string, span?: string}} ids */
export function traceUrl(view, service, { trace = '', span = '' }) {
	return expand(patternFor(view, 'trace', service), {
		trace: encodeURIComponent(trace),
		span: encodeURIComponent(span),
		service: encodeURIComponent(service),
	});
}
