// The receiving side of bench/benchmarks/messages.js: a live run, or a worker that reports its usage on SIGUSR2.
import { runFlow, startWorker } from '../../dist/index.js'
import { chat, envelope } from './flow.js'

const [role, dir] = process.argv.slice(2)
process.on('SIGUSR2', () => {
  const { userCPUTime, systemCPUTime, maxRSS } = process.resourceUsage()
  console.log(JSON.stringify({ cpuMs: (userCPUTime + systemCPUTime) / 1000, peakMb: maxRSS / 1024 }))
})
if (role === 'live') await runFlow(chat, { id: 'live', dir, envelope })
else await startWorker({ flows: [chat], dir, signal: new AbortController().signal })
