export { parse } from 'es-module-lexer'
