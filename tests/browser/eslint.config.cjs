const js = require('@eslint/js');
const globals = require('globals');

const PARSERS_OF_MARKUP = ['innerHTML', 'outerHTML', 'insertAdjacentHTML'];

module.exports = [
	js.configs.recommended,
	{
		files: ['tests/**'],
		languageOptions: { sourceType: 'commonjs', globals: { ...globals.node, gc: 'readonly' } },
		// A fixture may declare more parameters than it is given, or uses.
		rules: { 'no-unused-vars': ['error', { args: 'none' }] },
	},
	{
		files: ['witness/**/*.js'],
		languageOptions: { globals: globals.browser },
		rules: {
			'eqeqeq': 'error',
			'no-eval': 'error',
			'no-restricted-properties': ['error', ...PARSERS_OF_MARKUP.map(property => ({ property }))],
			'no-shadow': 'error',
			'no-var': 'error',
			'prefer-const': 'error',
		},
	},
];
