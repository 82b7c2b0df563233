import { readFile } from 'node:fs/promises'
import { setImmediate as nextTurn, setTimeout as wait } from 'node:timers/promises'
import fc from 'fast-check'
import { step } from 'stepbook'

const name = fc.constantFrom('a', 'b')
const PAUSES = { file: () => readFile(import.meta.filename), turn: () => nextTurn(), timer: () => wait(1) }

/** Plans of nested, parallel, racing and failing steps. `withPauses` adds short awaits between the steps. */
export function plans(withPauses) {
  const some = (item) => fc.array(item, { minLength: 2, maxLength: 3 })
  const node = (type, fields) => fc.record({ type: fc.constant(type), ...fields })
  const pause = withPauses ? fc.constantFrom(undefined, ...Object.keys(PAUSES)) : fc.constant(undefined)
  const leaf = node('leaf', { name, pause, ms: fc.nat(4), fails: fc.nat(5).map((roll) => roll === 0) })
  const tree = fc.memo((depth) => {
    if (depth <= 1) return leaf
    const parent = node('parent', { name, pause, inner: tree(depth - 1) })
    return fc.oneof(
      leaf,
      parent,
      node('sequence', { items: some(tree(depth - 1)) }),
      node('all', { items: some(tree(depth - 1)) }),
      node('pool', { items: fc.array(leaf, { minLength: 3, maxLength: 5 }) }),
      node('race', { items: some(fc.oneof(leaf, parent)) }),
    )
  })
  return node('all', { items: some(tree(3)) })
}

/**
 * The flow for a plan. Every body notes its place in `ran`. Who won a race, which worker took an item and which failure
 * came first are left out of the result, since a run that is cut before they are settled may settle them otherwise.
 * They are inputs of later steps instead, so a replay that gets one wrong is contradicted.
 */
export function flowOf(plan, { ran, labelled, reversed = false }) {
  const witness = (place, seen) => step('witness', { place, seen }, () => ran.push(`${place}!`) && `${place}!`)

  const asStep = (node, place) =>
    step(node.name, labelled ? place : null, async () => {
      ran.push(place)
      if (node.type === 'parent') return { place, inner: await run(node.inner, `${place}.0`) }
      if (node.ms > 0) await wait(reversed ? 5 - node.ms : node.ms)
      if (node.fails) throw new Error(place)
      return place
    })

  const caught = (work, place) =>
    work.catch(async (error) => {
      await witness(place, error.message)
      return 'failed'
    })

  async function run(node, place) {
    const items = (node.items ?? []).map((item, index) => [item, `${place}.${index}`])
    if (node.pause) await PAUSES[node.pause]()
    if (node.type === 'all') return caught(Promise.all(items.map((item) => run(...item))), place)
    if (node.type === 'race') {
      const winner = await Promise.race(items.map((item) => asStep(...item))).catch(({ message }) => message)
      return witness(place, winner)
    }
    if (node.type === 'pool') {
      const worker = async (id) => {
        for (let item; (item = items.shift());) await witness(item[1], [id, await asStep(...item).catch(() => 0)])
      }
      return (await Promise.all([worker(1), worker(2)])).length
    }
    if (node.type !== 'sequence') return asStep(node, place)
    const results = []
    for (const item of items) results.push(await caught(run(...item), `${item[1]}?`))
    return results
  }
  return () => run(plan, '0')
}

/** The place of the body that a step record is the result of. A failed parent has its child's message, so returns none. */
export function placeOf({ output, error, caused_by }) {
  return caused_by ? undefined : (error?.message ?? output.place ?? output)
}
