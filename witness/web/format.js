const UNIT_LADDERS = [
	{ step: 1000, names: ['nanoseconds', 'microseconds', 'milliseconds', 'seconds'], symbols: ['ns', 'µs', 'ms', 's'] },
	{ step: 1024, names: ['bytes', 'kilobytes', 'megabytes', 'gigabytes'], symbols: ['B', 'KiB', 'MiB', 'GiB', 'TiB'] },
];

export function formatValue(value, unit) {
	const ladder = UNIT_LADDERS.find(({ names }) => names.includes(unit));

	if (!ladder || value === 0)
		return value.toLocaleString('en') + (ladder || unit === 'count' || !unit ? '' : ` ${unit}`);

	const given = ladder.names.indexOf(unit);
	let rung = given;

	for (; Math.abs(value) >= ladder.step && rung + 1 < ladder.symbols.length; rung++)
		value /= ladder.step;
	return `${value.toFixed(rung === given ? 0 : 2)} ${ladder.symbols[rung]}`;
}

export function formatShare(share) {
	return `${(100 * share).toFixed(2)}%`;
}

// A difference of shares, in percentage points.
export function formatChange(change) {
	const size = Math.abs(100 * change).toFixed(2);

	return Number(size) === 0 ? size : (change > 0 ? '+' : '−') + size;
}
