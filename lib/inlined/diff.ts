export { structuredPatch } from 'diff'
