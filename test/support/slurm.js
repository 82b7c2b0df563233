import { execFile, spawn } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import fs from 'node:fs'
import os from 'node:os'
import path from 'node:path'
import { promisify } from 'node:util'
import { shellWord } from '#lib/formats/phrases.js'
import { needs } from './programs.js'
import { until } from './run.js'
import { startSshd } from './sshd.js'

export const needsCluster = () => needs('slurmctld', 'slurmd', 'sbatch', 'munged', 'unshare', 'ip', 'git', 'ssh-keygen')

const CLIENTS = ['sbatch', 'squeue', 'scontrol', 'scancel', 'sinfo']
const NODES = ['node1', 'node2']
const SYSTEM_PATH = '/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin'
const IS_ROOT = process.getuid() === 0

/** A cluster, and its login node behind a real sshd. */
export async function startCluster(t) {
  let sshd
  // Teardowns run last first, and the jobs must have gone before their disk does.
  t.teardown(() => sshd?.stop())
  const slurm = await startSlurm(t)
  sshd = await startSshd(undefined, { env: { PATH: `${slurm.bin}:${path.dirname(process.execPath)}:${SYSTEM_PATH}` } })
  return { ...slurm, target: sshd.target }
}

/**
 * A real Slurm cluster of two nodes, each with a host name of its own and room for two jobs. It has namespaces to
 * itself, so its only network is its own loopback, and all its processes end with it. It shares this machine's disk.
 *
 * Jobs in the partition `urgent` preempt those in `main`, which are requeued, and those in `spot`, which are cancelled.
 * `bin` is a folder of Slurm's commands for this cluster, and `run(command, ...args)` calls one.
 */
async function startSlurm(t) {
  const folder = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'stepbook-slurm-')))
  const at = (name) => path.join(folder, name)
  // munged insists that anyone can reach its socket.
  fs.chmodSync(folder, 0o755)
  for (const name of ['bin', 'state', ...NODES]) fs.mkdirSync(at(name))
  fs.writeFileSync(at('munge.key'), randomBytes(128), { mode: 0o600 })
  fs.writeFileSync(at('slurm.conf'), configOf(at))

  const user = IS_ROOT ? [] : ['--user', '--map-current-user', '--keep-caps']
  const spaces = [...user, '--net', '--uts', '--pid', '--mount-proc', '--fork', '--kill-child']
  const cluster = spawn('unshare', [...spaces, 'sh', '-ec', bootScript(at)], {
    env: { PATH: SYSTEM_PATH, SLURM_CONF: at('slurm.conf') },
    stdio: ['pipe', 'ignore', fs.openSync(at('log'), 'a')],
  })
  const exited = once(cluster, 'exit')
  t.teardown(async () => {
    cluster.stdin.destroy()
    await exited
    fs.rmSync(folder, { recursive: true, force: true, maxRetries: 3 })
  })

  for (const name of CLIENTS) fs.writeFileSync(at(`bin/${name}`), clientScript(at, name, cluster.pid), { mode: 0o755 })
  const run = async (command, ...args) =>
    (await promisify(execFile)(at(`bin/${command}`), args, { cwd: folder, env: { PATH: SYSTEM_PATH } })).stdout.trim()
  const log = () => fs.readFileSync(at('log'), 'utf8')
  await until(async () => {
    if (cluster.exitCode !== null || /fatal:/.test(log())) throw new Error(`Slurm did not start:\n${log()}`)
    if (!log().includes('Running as primary controller')) return false
    return (await run('sinfo', '--noheader', '--partition=main', '--format=%D %T')) === `${NODES.length} idle`
  })
  return { bin: at('bin'), run, log }
}

/** The first process of the namespace. It ends when the test's own process lets go of its input, however that ends. */
function bootScript(at) {
  const file = (name) => shellWord(at(name))
  const plainly = IS_ROOT ? '' : 'setpriv --inh-caps=-all --ambient-caps=-all'
  const munge = ['socket', 'key-file', 'pid-file', 'seed-file'].map(
    (flag) => `--${flag}=${file(`munge.${flag.replace('-file', '')}`)}`,
  )
  return [
    'ip link set lo up',
    // Slurm looks addresses up in a way that finds none while 127.0.0.1 is the only one.
    'ip address add 127.0.0.2/8 dev lo',
    'hostname localhost',
    `${plainly} munged --foreground --force ${munge.join(' ')} &`,
    `until [ -S ${file('munge.socket')} ]; do kill -0 $!; sleep 0.05; done`,
    `${plainly} slurmctld -D &`,
    ...NODES.map((node) => `unshare --uts sh -c 'hostname ${node} && exec ${plainly} slurmd -D -N ${node}' &`),
    'read -r line',
  ].join('\n')
}

/**
 * A command that enters the cluster's network, unless it is in a job, and so there already. The TERM that a job gets
 * for requeuing or cancelling itself now and then ends the very command that asked, and here it always does.
 */
function clientScript(at, name, pid) {
  const user = IS_ROOT ? '' : '--user --preserve-credentials'
  return `#!/bin/sh
export SLURM_CONF=${shellWord(at('slurm.conf'))}
real=$(PATH=${SYSTEM_PATH} command -v ${name})
if [ -n "$SLURM_JOB_ID" ]; then
  case "${name} $1" in 'scontrol requeue' | scancel*) "$real" "$@" && kill $$; exit ;; esac
  exec "$real" "$@"
fi
exec nsenter --target ${pid} ${user} --net --uts "$real" "$@"
`
}

function configOf(at) {
  const { username } = os.userInfo()
  return `ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort=6817
SlurmUser=${username}
SlurmdUser=${username}
AuthInfo=socket=${at('munge.socket')},cred_expire=5
StateSaveLocation=${at('state')}
SlurmdSpoolDir=${at('%n')}
SlurmctldPidFile=${at('slurmctld.pid')}
SlurmdPidFile=${at('%n.pid')}
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,sched_min_interval=0,batch_sched_delay=0,bf_interval=1
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
ReturnToService=2
MessageTimeout=60
${NODES.map((node, index) => `NodeName=${node} NodeAddr=127.0.0.1 Port=${6818 + index} CPUs=2`).join('\n')}
PartitionName=main Nodes=ALL Default=YES
PartitionName=spot Nodes=ALL PreemptMode=CANCEL
PartitionName=urgent Nodes=ALL PriorityTier=2 PreemptMode=OFF
`
}
