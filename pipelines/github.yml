# Copy to .github/workflows/handrail.yml. Set the variable HANDRAIL_SOURCE and the secret DEEPSEEK_API_KEY,
# and let Actions create pull requests (Settings, Actions, General).
name: handrail
on:
  issues:
    types: [opened, labeled]
  issue_comment:
    types: [created]
  pull_request_review:
    types: [submitted]
  pull_request_review_comment:
    types: [created]
  schedule:
    - cron: "0 1 * * *"
permissions:
  contents: write
  issues: write
  pull-requests: write
jobs:
  bot:
    # A review's event on a fork's pull request gets no secrets, so there only plain comments start the bot.
    if: >-
      github.event_name == 'schedule' || github.event.label.name == 'handrail' ||
      contains(github.event.comment.body || github.event.review.body || github.event.issue.body, '@handrail') &&
      (!github.event.pull_request || github.event.pull_request.head.repo.full_name == github.repository)
    concurrency: handrail-${{ github.event.issue.number || github.event.pull_request.number }}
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
      # A patch that could not be pushed.
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: patch
          path: handover/*.patch
          if-no-files-found: ignore
