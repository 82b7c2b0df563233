import all from '../eslint.config.js'
import ts from 'typescript-eslint'
export default [{ ...all.at(-1), languageOptions: { parser: ts.parser }, linterOptions:{reportUnusedDisableDirectives:false} }]
