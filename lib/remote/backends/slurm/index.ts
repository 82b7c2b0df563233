// Slurm: each run is a job, which is requeued when it is preempted or runs out of time.
export { slurmBackend } from './backend.js'
export { WARNING_SIGNAL } from './batch.js'
export { serveJob } from './job.js'
export { slurmSchema, type SlurmSettings } from './settings.js'
