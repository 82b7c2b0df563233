import type * as Queue from 'graphile-worker'
import type Pg from 'pg'
import { codeOf, Refusal } from '../../../errors.js'

export function loadPg(): Promise<typeof Pg> {
  return import('pg').then((exports) => exports.default, explain)
}

/** Only a worker, and a process that makes the schema, need this one. */
export function loadQueue(): Promise<typeof Queue> {
  return import('graphile-worker').catch(explain)
}

/** The queue tries again after each of its errors, and would print them all. */
export function quietLogger({ Logger }: typeof Queue): Queue.Logger {
  return new Logger(() => () => undefined)
}

function explain(cause: unknown): never {
  if (!codeOf(cause)?.endsWith('MODULE_NOT_FOUND')) throw cause
  const advice = 'Run "npm install pg graphile-worker" where Stepbook is installed.'
  throw new Refusal('no_postgres_client', `a PostgreSQL store needs two more packages. ${advice}`, { cause })
}
