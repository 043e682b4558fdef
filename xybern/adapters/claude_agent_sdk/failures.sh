# The CLI runs this before each command. It lets no hook mask the output of one that fails, so the status is printed instead.
[ -z "${XYBERN_NEXT_ENV_FILE-}" ] || [ ! -r "$XYBERN_NEXT_ENV_FILE" ] || . "$XYBERN_NEXT_ENV_FILE"
trap 'xybern_status=$?; [ "$xybern_status" = 0 ] || printf "\nExit code %s\n" "$xybern_status"; exit 0' EXIT
