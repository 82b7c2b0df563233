// When its plugins change, tap rebuilds itself but still gives that run the old loaders, which cost seconds a file.
import { execFileSync } from 'node:child_process'
// Its packages import each other, and load only in this order.
import '@tapjs/core'
import { importLoaders } from '@tapjs/test'

if (importLoaders.length > 0) execFileSync('tap', ['build'], { stdio: 'inherit' })
