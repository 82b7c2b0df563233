import { z } from 'zod'
import { codeOf, messageOf, StepbookError } from '../errors.js'
import {
  callback,
  checkOptions,
  LongList,
  retriesSchema,
  runStep,
  scopeOptions,
  seconds,
  titleOf,
  type ScopeOptions,
  type StepContext,
  type StepHandle,
  type StepOptions,
} from '../run/index.js'

const DEFAULT_CONCURRENCY = 4

/** `retries` and `timeoutSeconds` apply to each item, and `limits` to the whole list. */
interface MapOptions<Item> extends ScopeOptions, Pick<StepOptions, 'retries' | 'timeoutSeconds'> {
  /** How many items are in flight at once. Default 4. */
  concurrency?: number
  /** Names an item's step. Default: its index. With keys, a resume may add, drop and reorder items. */
  key?: (item: Item, index: number) => string | number
  /** Continues after failures, and returns each item's outcome. */
  collect?: boolean
}

type Collected<Value> = { ok: true; value: Value } | { ok: false; error: { message: string; code?: string } }

type Mapper<Item, Value> = (item: Item, context: StepContext & { index: number }) => Value | Promise<Value>

const argumentsSchema = z.object({ items: z.array(z.unknown(), 'it must be a list'), fn: callback })
const optionsSchema = z.strictObject({
  ...scopeOptions,
  concurrency: z.union([z.int().min(1), z.literal(Infinity)], 'it must be a whole number, 1 or more').optional(),
  key: callback.optional(),
  collect: z.boolean('it must be true or false').optional(),
  retries: retriesSchema.optional(),
  timeoutSeconds: seconds.optional(),
})

/**
 * Runs `fn` on each item as a separate step, and returns the results in item order. After a failure, no new item
 * starts: running items finish, and then the first failure is thrown.
 */
export function mapSteps<Item, Value>(
  name: string,
  items: readonly Item[],
  fn: Mapper<Item, Value>,
  options: MapOptions<Item> & { collect: true },
): Promise<Collected<Value>[]>
export function mapSteps<Item, Value>(
  name: string,
  items: readonly Item[],
  fn: Mapper<Item, Value>,
  options?: MapOptions<Item> & { collect?: false },
): Promise<Value[]>
export function mapSteps<Item, Value>(
  name: string,
  items: readonly Item[],
  fn: Mapper<Item, Value>,
  options: MapOptions<Item> = {},
): Promise<unknown[]> {
  const title = titleOf('mapSteps', name)
  checkOptions(argumentsSchema, { items, fn }, title)
  checkOptions(optionsSchema, options, title)
  const { concurrency = DEFAULT_CONCURRENCY, key, collect, retries, timeoutSeconds, ...scoped } = options

  async function body(list: readonly Item[], _context: StepContext, step: StepHandle): Promise<LongList> {
    const queue = withStepNames(name, list, key).values()
    const results: unknown[] = []
    const failures: unknown[] = []

    async function work(): Promise<void> {
      for (const { item, index, name } of queue) {
        const body = (input: Item, context: StepContext): Value | Promise<Value> =>
          fn(input, Object.assign(context, { index }))
        try {
          const value = await runStep({ name, kind: 'item', input: item, retries, timeoutSeconds, body })
          results[index] = collect ? { ok: true, value } : value
        } catch (error) {
          if (collect) results[index] = { ok: false, error: { message: messageOf(error), code: codeOf(error) } }
          else failures.push(error)
        }
        if (failures.length > 0) return
      }
    }
    await Promise.all(Array.from({ length: Math.min(concurrency, list.length) }, work))

    if (failures.length === 0) return new LongList(results)
    step.run.mergeFailures(failures[0], failures.slice(1))
    throw failures[0]
  }
  const spec = { ...scoped, name, kind: 'loop', group: true, childrenHoldInput: true, input: items, body }
  return runStep<readonly Item[], unknown>(spec) as Promise<unknown[]>
}

function withStepNames<Item>(
  loop: string,
  items: readonly Item[],
  key: MapOptions<Item>['key'] = (_item, index) => index,
): { item: Item; index: number; name: string }[] {
  const seen = new Set<string>()
  return items.map((item, index) => {
    const name = String(key(item, index))
    if (seen.has(name))
      throw new StepbookError('bad_option', `mapSteps ${loop}: two items have the key "${name}". Make keys unique.`)
    seen.add(name)
    return { item, index, name }
  })
}
