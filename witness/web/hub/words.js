// Profiles and times in plain words.
/** @import { Profile } from '../profile.js' */
import { element } from '../dom.js';
import { formatCount, formatShare, formatValue } from '../format.js';
import { here } from './place.js';

export const MINUTE_MS = 60000,
	HOUR_MS = 60 * MINUTE_MS,
	DAY_MS = 24 * HOUR_MS;

const NOUNS = new Map(
	Object.entries({
		cpu: 'CPU time',
		wall: 'wall-clock time',
		off_cpu: 'time off the CPU',
		delay: 'time waiting for locks',
		contentions: 'waits for locks',
		alloc_space: 'allocated memory',
		alloc_objects: 'allocations',
		inuse_space: 'live memory',
		inuse_objects: 'live objects',
		goroutine: 'goroutines',
		calls: 'system calls',
		errors: 'failed system calls',
		latency: 'time in system calls',
		operations: 'I/O operations',
		bytes: 'I/O volume',
		faults: 'page faults',
	}),
);
const CLOCK = /** @type {const} */ ({ hour: '2-digit', minute: '2-digit', hourCycle: 'h23' });
const DATE = /** @type {const} */ ({ month: 'short', day: 'numeric' });

/** What a sample type counts. @param {string} sample */
export function nounOf(sample) {
	return NOUNS.get(sample) ?? sample.replaceAll('_', ' ');
}

/** @param {string} text */
export function capitalized(text) {
	return text.charAt(0).toUpperCase() + text.slice(1);
}

/** In local time, with the date unless it is today's. @param {number} ms */
export function timeText(ms, withSeconds = false) {
	const time = new Date(ms),
		isToday = time.toDateString() === new Date().toDateString();

	return time.toLocaleString('en', { ...CLOCK, ...(!isToday && DATE), second: withSeconds ? '2-digit' : undefined });
}

/** @param {number} start @param {number} end */
export function spanText(start, end) {
	const withSeconds = end - start < 10 * MINUTE_MS;

	return start === end ? timeText(start, true) : `${timeText(start, withSeconds)} to ${timeText(end, withSeconds)}`;
}

/** For a reader in another time zone. @param {number} ms */
export function utcText(ms) {
	return `${new Date(ms).toISOString().slice(0, 19).replace('T', ' ')} UTC`;
}

/** @param {string | number | null} when */
export function timeElement(when) {
	const ms = new Date(when ?? 0).getTime();

	return (
		when !== null &&
		element('time', { datetime: new Date(ms).toISOString(), title: utcText(ms) }, timeText(ms, true))
	);
}

/** @param {number} ms */
export function lengthText(ms) {
	const units = /** @type {const} */ ([
		[DAY_MS, 'day'],
		[HOUR_MS, 'hour'],
		[MINUTE_MS, 'minute'],
	]);
	const [size, noun] = units.find(([each]) => ms >= each) ?? [1000, 'second'];

	return formatCount(Math.round((10 * ms) / size) / 10, noun);
}

/** A level as it is, and all else for each second. @param {number} amount @param {ProfileType} type */
export function rateText(amount, type) {
	if (type.is_level) return formatValue(amount, type.unit);
	if (type.group === 'cpu' && type.unit === 'nanoseconds')
		return `${(amount / 1e9).toLocaleString('en', { maximumSignificantDigits: 2 })} cores`;
	return `${formatValue(amount, type.unit)} a second`;
}

/**
 * Where most of a profile goes, and which of the reader's own functions leads there.
 * @param {Profile} profile @param {string} noun @param {(name: string) => void} onOpen
 * @returns {{headline: Child[], more: Child}}
 */
export function summarize(profile, noun, onOpen) {
	/** @param {{name: string}} row */
	const named = ({ name }) =>
		element(
			'a',
			{
				class: 'name',
				href: here({ fn: name }),
				click: event => {
					event.preventDefault();
					onOpen(name);
				},
			},
			name,
		);
	/** @param {Cost} cost */
	const share = cost => formatShare(profile.share(cost), profile.share(cost) < 0.1 ? 1 : 0);
	/** @param {'self' | 'yours'} part */
	const largest = part => profile.functions().reduce((a, b) => (b[part].head > a[part].head ? b : a));

	if (!profile.functions().length)
		return { headline: [profile.isEmpty ? `No ${noun} seen.` : `The ${noun} has no stacks.`], more: null };

	const top = largest('self'),
		yours = largest('yours'),
		[owner] = top.isOwn ? [] : profile.owners(top.id);
	const part = owner ? owner.cost.head / top.self.head : 0;
	const route = owner
		? [
				part > 0.95
					? ', reached from your '
					: part > 0.5
						? ', mostly reached from your '
						: ', reached most often from your ',
				named(owner),
			]
		: [];

	return {
		headline: [`${share(top.self)} of ${noun} goes to `, top.isOwn && 'your ', named(top), ...route, '.'],
		more:
			yours !== top &&
			yours.yours.head > top.self.head &&
			element(
				'p',
				{},
				'Of your own code, ',
				named(yours),
				` costs most: ${share(yours.yours)} with the libraries that it calls.`,
			),
	};
}
