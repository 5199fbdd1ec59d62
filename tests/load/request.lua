-- For wrk: posts the body that follows `--`, as it is, in every request.
function init(arguments)
    wrk.method = "POST"
    wrk.body = arguments[1]
end
