# Read by way of BASH_ENV. Logs the exit codes of each pipeline in which a stage failed, and changes none of them.
__handrail_log=$HANDRAIL_PIPELINES __handrail_last= __handrail_level=0
BASH_ENV=${HANDRAIL_BASH_ENV-}
unset HANDRAIL_PIPELINES HANDRAIL_BASH_ENV
if [ -f "$BASH_ENV" ]; then . "$BASH_ENV"; else unset BASH_ENV; fi

__handrail_note() {
    local IFS=' '
    if [[ $BASH_SUBSHELL != "$__handrail_level" ]]; then # a subshell starts with no EXIT trap
        __handrail_level=$BASH_SUBSHELL
        trap "$__handrail_trap" EXIT
    fi
    if [[ $# -gt 2 && ${*:1:$#-2} == *[1-9]* && ${*:1:$#-1} != "$__handrail_last" ]]; then
        __handrail_last=${*:1:$#-1}
        echo "$__handrail_last" >>"$__handrail_log" || :
    fi
}
# The last argument keeps $_ as it was.
__handrail_trap='{ __handrail_note "${PIPESTATUS[@]-}" "$_"; } 2>/dev/null'
# Subshells inherit the trap only with -T, which slows every function.
if [[ ${BASH_EXECUTION_STRING-} == *'('*'|'*')'* ]]; then set -T; fi
trap "$__handrail_trap" EXIT DEBUG
