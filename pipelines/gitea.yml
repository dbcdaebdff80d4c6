# Copy to .gitea/workflows/handrail.yml (.forgejo/workflows on Forgejo). Set the variable HANDRAIL_SOURCE and
# the secrets DEEPSEEK_API_KEY and HANDRAIL_FORGE_TOKEN, the token of a user of the bot's own.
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
jobs:
  bot:
    runs-on: ubuntu-latest
    container: python:3.12
    steps:
      # No checkout: the bot makes its own copy.
      - run: apt-get update && apt-get install -y bubblewrap && pip install "$HANDRAIL_SOURCE"
        env:
          HANDRAIL_SOURCE: ${{ vars.HANDRAIL_SOURCE }}
      - run: handrail bot "$JOB" --forge gitea
        env:
          JOB: ${{ github.event_name == 'schedule' && 'review' || 'event' }}
          HANDRAIL_FORGE_TOKEN: ${{ secrets.HANDRAIL_FORGE_TOKEN }}
          DEEPSEEK_API_KEY: ${{ secrets.DEEPSEEK_API_KEY }}
