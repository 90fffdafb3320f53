const UNIT_LADDERS = [
	{ step: 1000, names: ['nanoseconds', 'microseconds', 'milliseconds', 'seconds'], symbols: ['ns', 'µs', 'ms', 's'] },
	{ step: 1024, names: ['bytes', 'kilobytes', 'megabytes', 'gigabytes'], symbols: ['B', 'KiB', 'MiB', 'GiB', 'TiB'] },
];
const PLAIN_NUMBER = new Intl.NumberFormat('en', { maximumFractionDigits: 2 });

/** @param {number} value @param {string} [unit] */
export function formatValue(value, unit = 'count') {
	const ladder = UNIT_LADDERS.find(({ names }) => names.includes(unit));

	if (!ladder || value === 0)
		return PLAIN_NUMBER.format(value) + (ladder || unit === 'count' || !unit ? '' : ` ${unit}`);

	const given = ladder.names.indexOf(unit);
	let rung = given;

	for (; Math.abs(value) >= ladder.step && rung + 1 < ladder.symbols.length; rung++) value /= ladder.step;
	return `${value.toFixed(rung === given ? 0 : 2)} ${ladder.symbols[rung]}`;
}

/** @param {number} share */
export function formatShare(share, digits = 2) {
	return `${(100 * share).toFixed(digits)}%`;
}

/** A difference of shares, in percentage points. @param {number} change */
export function formatChange(change) {
	const size = Math.abs(100 * change).toFixed(2);

	return Number(size) === 0 ? size : (change > 0 ? '+' : '−') + size;
}

/** As in "1 upload" and "2 uploads". @param {number} count @param {string} noun */
export function formatCount(count, noun) {
	return `${formatValue(count)} ${noun}${count === 1 ? '' : 's'}`;
}
