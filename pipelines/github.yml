# Copy to .github/workflows/handrail.yml. Set the variable HANDRAIL_SOURCE and the secret DEEPSEEK_API_KEY,
# and let Actions create pull requests (Settings, Actions, General).
name: handrail
on:
  issues:
    types: [opened, labeled]
  issue_comment:
    types: [created]
  schedule:
    - cron: "0 1 * * *"
permissions:
  contents: write
  issues: write
  pull-requests: write
jobs:
  bot:
    if: >-
      github.event_name == 'schedule' || github.event.label.name == 'handrail' ||
      contains(github.event.comment.body || github.event.issue.body, '@handrail')
    concurrency: handrail-${{ github.event.issue.number }}
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      # No checkout: the bot makes its own copy.
      - run: |
          sudo apt-get update && sudo apt-get install -y bubblewrap
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
          pipx install "$HANDRAIL_SOURCE"
        env:
          HANDRAIL_SOURCE: ${{ vars.HANDRAIL_SOURCE }}
      - run: handrail bot "$JOB"
        env:
          JOB: ${{ github.event_name == 'schedule' && 'review' || 'event' }}
          GITHUB_TOKEN: ${{ secrets.GITHUB_TOKEN }}
          DEEPSEEK_API_KEY: ${{ secrets.DEEPSEEK_API_KEY }}
