export { zodToJsonSchema } from 'zod-to-json-schema'
