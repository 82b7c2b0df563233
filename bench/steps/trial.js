// One measurement, in a process of its own. Loading the contestant and connecting to its store are not in `ms`.
import { Work } from './work.js'

const { module, mode, steps, crash, watchesEventLoop, ...store } = JSON.parse(process.argv[2])
const work = new Work({ steps, crash })
const { open } = await import(module)
const contestant = await open(store, work)

if (watchesEventLoop) work.watchEventLoop()
const began = performance.now()
await contestant[mode]()
const ms = performance.now() - began

work.assertDone()
await contestant.close?.()
console.log(JSON.stringify({ ms, ...work.usage() }))
