// A sender, an owner or a worker for test/long/messages.test.js, which kills them at random.
//
//   node mail-process.js ROLE SETTINGS
import fs from 'node:fs'
import { setTimeout as wait } from 'node:timers/promises'
import { answerQuestion, ask, receive, resumeFlow, sendMessage, sleep, startWorker, step } from 'stepbook'

const [role, settings] = process.argv.slice(2)
const { where, runs, count, name, log } = JSON.parse(settings)

/** Takes `count` messages of each of two names, in races with a timer, and asks a question half way. */
async function collect() {
  const got = { a: [], b: [] }
  let answer
  for (let total = 0; total < 2 * count;) {
    const tagged = (name) => receive(name).then((value) => ({ name, value }))
    const event = await Promise.race([tagged('a'), tagged('b'), sleep('tick', 0.4)])
    if (!event) continue
    got[event.name].push(await step('note', event.value, (value) => wait(5, value)))
    if (++total === count) answer = await ask('half', 'Go on?')
  }
  return { ...got, answer }
}

const unless =
  (...codes) =>
  (error) => {
    if (!codes.includes(error.code)) throw error
  }

const ROLES = {
  /** Goes on from the last message that it knows to be sent. So after a kill it may send that one again. */
  async sender() {
    for (let sent = fs.statSync(log).size; sent < count * runs.length; sent++) {
      const value = Math.floor(sent / runs.length)
      await sendMessage(runs[sent % runs.length], name, value, { ...where, key: `${name}${value}` })
      fs.appendFileSync(log, '.')
      await wait(40)
    }
  },
  async answerer() {
    for (;;) {
      for (const id of runs) {
        await answerQuestion(id, 'half', id, where).catch(unless('unknown_step', 'already_answered', 'run_ended'))
      }
      await wait(100)
    }
  },
  owner: () => resumeFlow(collect, { ...where, id: name }).catch(unless('locked')),
  worker: () => startWorker({ ...where, flows: [collect], signal: new AbortController().signal }),
}

console.log('ready')
await ROLES[role]()
