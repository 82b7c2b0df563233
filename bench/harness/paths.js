import path from 'node:path'

export const BENCH = path.resolve(import.meta.dirname, '..')
export const CHECKOUT = path.dirname(BENCH)
