# Read by way of BASH_ENV. Logs the exit codes of each pipeline in which a stage failed, and changes none of them.
__handrail_log=$HANDRAIL_PIPELINES __handrail_last=
BASH_ENV=${HANDRAIL_BASH_ENV-}
unset HANDRAIL_PIPELINES HANDRAIL_BASH_ENV
if [ -f "$BASH_ENV" ]; then . "$BASH_ENV"; else unset BASH_ENV; fi

__handrail_note() {
    local IFS=' '
    if [[ $# -gt 2 && ${*:1:$#-2} == *[1-9]* && ${*:1:$#-1} != "$__handrail_last" ]]; then
        __handrail_last=${*:1:$#-1}
        echo "$__handrail_last" >>"$__handrail_log" || :
    fi
}
# The last argument keeps $_ as it was.
trap '{ __handrail_note "${PIPESTATUS[@]-}" "$_"; } 2>/dev/null' EXIT DEBUG
