use v5.36;
use utf8;

use lib 't/lib';

use File::Temp    qw(tempdir);
use Fixture       qw(engine post post_json subgraph);
use JSON::MaybeXS qw(decode_json encode_json);
use Test::More;

my $SDL = <<'SDL';
scalar Upload
input Album { photos: [Upload!]! }
type Query { who: String }
type Mutation { store(album: Album!): [String] }
type Subscription { said(room: String): Line! }
type Line { text: String, to: String }
SDL
my %OPTIONS = (
    context   => sub ($http) { return { user => scalar $http->header('x-user') } },
    resolvers => { Line => { to => sub ($, $, $context, @) { return $context->{user} } } },
    root      => {
        who   => sub ($, $context, @) { return "$context->{user} ☕" },
        store => sub ($args, @) { return [ map { $_->filename . q{ } . -s $_->path } @{ $args->{album}{photos} } ] },
    },
);
my $subgraph = subgraph($SDL, %OPTIONS);

sub refusal ($answer) {
    return "$answer->[0] $answer->[1]{errors}[0]{message}";
}

is_deeply post_json($subgraph, { query => '{ who }' }, 'x-user' => 'Ada')->[1]{data}, { who => 'Ada ☕' }, 'the context';
like refusal(post($subgraph, Content => '{')),                          qr/^400 POST a GraphQL request/, 'broken JSON';
like refusal(post_json($subgraph, { query => ['a'] })),                 qr/^400 POST a GraphQL request/, 'a query that is no text';
like refusal(post_json($subgraph, { query => '{a}', variables => 1 })), qr/^400 variables must/,         'variables that are no object';
like refusal(post_json($subgraph, { query => '{' })),                   qr/^200 \S/,                     'a syntax error';

sub upload ($map, $photos = [ undef, undef ], $to = $subgraph) {
    my $operations = { query => 'mutation ($a: Album!) { store(album: $a) }', variables => { a => { photos => $photos } } };
    my @parts      = (operations => encode_json($operations), map => encode_json($map), f => [ undef, 'a.png', Content => 'abc' ]);
    return post($to, Content_Type => 'form-data', Content => \@parts);
}

is_deeply upload({ f => [ map { "variables.a.photos.$_" } 0, 1 ] })->[1]{data}, { store => [ ('a.png 3') x 2 ] }, 'a file in two places';
like refusal(upload({ f => [$_] })), qr/^400 The path "\Q$_\E"/, "the path $_" for qw(query variables.b variables.a.photos.99999999999);
like refusal(upload({ g => ['variables.a'] })), qr/^400 The request lacks the file "g"/, 'a missing file';
like refusal(upload([])),                       qr/^400 map must/,                       'a wrong map';
like refusal(upload({}, [ { path => 'a' } ])),  qr/must be a file/,                      'JSON in place of a file';
like refusal(upload({}, [], subgraph('type Query { a: Int }'))), qr/^400 The schema has no scalar Upload/, 'no uploads';

if (engine() eq 'Houtou') {
    like eval { subgraph($SDL, callback_directory => tempdir(CLEANUP => 1)) } // $@, qr/does not execute subscriptions/, 'no subscriptions';
    done_testing;
    exit;
}

my %chat = (
    %OPTIONS,
    callback_directory => tempdir(CLEANUP => 1) . '/new [folder]',
    topics             => { said => sub ($args, $) { return $args->{room} eq 'vault' ? die "Not for you\n" : $args->{room} } },
);
my ($server, $job) = map { subgraph($SDL, %chat) } 1, 2;

my ($status, @received) = (200);
no warnings qw(redefine once);
local *HTTP::Tiny::post = sub ($, $url, $post) {
    my $body = decode_json($post->{content});
    my $line = $body->{payload} && $body->{payload}{data}{said};
    push @received, join q{ }, $body->{id}, $body->{action}, $line ? @{$line}{qw(to text)} : () if $status == 200;
    return { status => $status };
};

sub subscribe ($user, $room) {
    my $to      = { callbackUrl => 'http://127.0.0.1/callback', subscriptionId => lc $user, verifier => 'v' };
    my $request = { query => qq{subscription { said(room: "$room") { text to } }}, extensions => { subscription => $to } };
    return post_json($server, $request, Accept => 'application/json;callbackSpec=1.0', 'x-user' => $user);
}

is_deeply subscribe('Ada', '../hall'), [ 200, { data => undef } ], 'a subscription';
subscribe('Bob', '☕');
like refusal(subscribe('Eve', 'vault')), qr/Not for you/, 'a refusal';
$job->publish('☕', { text => 'Hé' });
is_deeply [ splice @received ], [ 'ada check', 'bob check', 'bob next Bob Hé' ], "an event reaches its topic, in the subscriber's context";

$status = 503;
like refusal(subscribe('Eve', 'hall')), qr/did not accept/, 'a failed check';
$job->publish('../hall', { text => $_ }) for 1, 2;
$status = 200;
$job->complete('☕');
$job->heartbeat for 1, 2;
is_deeply [ splice @received ], [ 'bob complete', 'ada next Ada 1', 'ada next Ada 2', ('ada check') x 2 ], 'events wait, and are sent once';
is $job->subscriber_count, 1, 'one is left';
$status = 404;
$job->heartbeat;
is $job->subscriber_count, 0, 'the router has ended it';

done_testing;
